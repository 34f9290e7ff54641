"""Length-controlled win rates on AlpacaEval 2, beside the published ones."""

import pandas as pd

import evenhand as eh
from benchmarks.common import DATA


def compare_with_published(data):
    votes = eh.read(data / "alpacaeval2.parquet")

    def win_rates(**options):
        result = eh.run_local(eh.Fit(votes, baseline="gpt4_1106_preview", **options))
        return pd.Series({row.model: 100 * row.vs_baseline.estimate for row in result.leaderboard})

    # NullModel is an adversarial entry.
    published = pd.read_csv(data / "alpacaeval2_published.csv", index_col="model").drop("NullModel")
    rates = {
        "Raw": published.win_rate,
        "Published": published.length_controlled_winrate,
        "Evenhand": win_rates(length_shape="tanh", prompt_effects=True)[published.index],
        "The default": win_rates()[published.index],
        "Linear": win_rates(length_shape="linear")[published.index],
    }

    def figures(rate):
        variants = rate.groupby(rate.index.str.replace("_(concise|verbose)$", "", regex=True))
        spread = (variants.std(ddof=0) / variants.mean())[variants.count() > 1]
        return {
            "mean gap to published": (rate - rates["Published"]).abs().mean(),
            "Spearman with Arena Elo": rate.corr(published.arena_elo, method="spearman"),
            "gpt4_gamed": rate["gpt4_gamed"],
            "spread of variants": 100 * spread.mean(),
        }

    return pd.DataFrame({name: figures(rate) for name, rate in rates.items()}).T


if __name__ == "__main__":
    print(compare_with_published(DATA).round(3).to_string())
