from tests.site.claims.recorded import claim, rows


def gain(way, tokens):
    theirs, ours = (rows("decoder_block", tokens=tokens, way=w)[0] for w in ("PyTorch", way))
    return theirs["seconds"] / ours["seconds"]


@claim("In 16 bits we are level with PyTorch, or a few percent ahead")
def test_16_bits():
    assert all(0.98 < gain("16 bits", tokens) < 1.07 for tokens in (1, 16, 2048))


@claim(
    "4 bits are over three times as fast",
    "they gain nothing over 16 bits, and FP8 is 1.7 times as fast",
)
def test_the_predictions():
    assert gain("4 bits", 1) > 3 > gain("FP8", 1)
    assert gain("4 bits", 2048) < 1.03 * gain("16 bits", 2048)
    assert round(gain("FP8", 2048), 1) == 1.7


@claim("each product's output moves by about 4% in FP8, and by 12% in 4 bits")
def test_the_errors():
    for way, error in (("FP8", 0.04), ("4 bits", 0.12)):
        assert {round(row["error"], 2) for row in rows("decoder_block", way=way)} == {error}
