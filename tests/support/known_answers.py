"""The reference descent's known answers: its arguments, then β, probabilities and win rates."""

DESCENT = [
    (
        (2, [0, 1, 0, 1], [1, 0, 1, 0], [2, 2, -2, -2], [1, 1, 0, 0], 20, 0.1),
        (0.994088, [0.5] * 4, [0.5] * 2),
    ),
    ((2, [0, 1], [1, 0], [0, 0], [0.5, 0.5], 10, 0.1), (0, [0.5] * 2, [0.5] * 2)),
    ((3, [0], [1], [0], [1], 10, 0.1), (0, [0.691512], [0.691512, 0.308488, 0.5])),
]

# On Vicuna-80, with two in seven of the people's verdicts as gold: each model's utility against
# gpt35 and its standard error, and each judge's learned weight.
ANCHORED = {
    "gpt4": (1.7309, 0.367),
    "claude": (1.3121, 0.308),
    "vicuna-13b": (0.1578, 0.259),
    "bard": (-0.2542, 0.300),
}
LEARNED = {"bard": 0.2944, "claude": 0.8578, "gpt35": 0.3725, "gpt4": 0.3909, "vicuna-13b": 0.0574}
