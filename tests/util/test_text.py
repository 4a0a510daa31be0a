from workbench.util.text import excerpt, visible


def test_an_excerpt_shows_where_two_texts_part():
    start = "The order is on its way to you. " * 5
    assert excerpt(start + "Happy reading!", start, 30) == "…y to you. Happy reading!"
    assert excerpt(start, start, 13) == "The order is…"


def test_controls_and_direction_marks_are_spelled_out():
    assert visible("a\x1b[2J\r\n10%\r20%\t\u202e") == "a␛[2J\n10%␍20%\t<U+202E>"
