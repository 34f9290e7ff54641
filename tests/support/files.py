"""Small files of votes, and what is read from them."""

import evenhand as eh


def table(header, *rows):
    return "\n".join([header, *rows])


def read(tmp_path, content, **options):
    (tmp_path / "votes").write_bytes(content.encode() if isinstance(content, str) else content)
    return eh.read(tmp_path / "votes", **options)


def outcomes(votes):
    return [None if outcome != outcome else outcome for outcome in votes.to_pandas().outcome]


def raw_rate(votes, model):
    return eh.run_local(eh.Fit(votes)).standing(model).raw_win_rate
