from tools.operators_page import PAGE, onnx_release, page


def test_the_page_is_current():
    written, current = PAGE.read_text(), page()
    if f"onnx {onnx_release()}." not in written:  # Then only the tables of converters must agree.
        written, current = (
            x[x.index("## ") : x.index("## Run through")] for x in (written, current)
        )
    assert written == current, "run `python -m tools.operators_page`"
