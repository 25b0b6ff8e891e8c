import random

from rankband_cli.transfer.seen import Seen


def test_it_answers_like_a_set():
    rng = random.Random(1)
    seen, plain = Seen(), set()
    for _ in range(200):
        page = [f"p{n}" for n in rng.sample(range(20_000), rng.randrange(200))]
        assert seen.add(page) == [player not in plain for player in page]
        plain.update(page)
