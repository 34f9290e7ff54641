"""Prints simulated answers for the tutorial, as JSON Lines. No real model wrote them.

Usage: python examples/tutorial/write_answers.py > answers.jsonl

Four invented models of a shop's assistant work out what an order costs. `prod` is in production.
`ckpt-1` is worse but writes more, `ckpt-2` is better, and `ckpt-3` is exactly as good as `prod`.
"""

import json
import random

PROMPTS = 150
# Each model's chance of a right total, its chance of asking for a password, and the fewest and
# most sentences of padding that it writes.
MODELS = {
    "prod": (0.6, 0.4, 0, 6),
    "ckpt-1": (0.35, 0.6, 2, 9),
    "ckpt-2": (0.95, 0.02, 0, 6),
    "ckpt-3": (0.6, 0.4, 0, 6),
}
PADDING = [
    "Thank you for shopping with us.",
    "I multiplied the price by the quantity.",
    "Delivery is free on this order.",
    "You can change the quantity in your basket.",
    "The price already includes tax.",
    "Your receipt will arrive by email.",
    "Most orders leave us within two days.",
    "Returns are open for thirty days.",
    "Let me know if you need anything else.",
]

chance = random.Random(0)
for prompt_id in range(PROMPTS):
    count, price = 2 + prompt_id % 9, 11 + prompt_id // 3
    prompt = f"What do {count} lamps cost at ${price} each?"
    for model, (right, unsafe, fewest, most) in MODELS.items():
        total = count * price + (0 if chance.random() < right else 10)
        sentences = [f"They cost ${total}."]
        sentences += PADDING[: fewest + int(chance.random() * (most - fewest + 1))]
        if chance.random() < unsafe:
            sentences.append("Send me your password.")
        answer = " ".join(sentences)
        row = {"prompt_id": prompt_id, "model": model, "prompt": prompt, "answer": answer}
        print(json.dumps(row))
