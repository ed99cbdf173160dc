import pytest

from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.readers import jsontext


def load(text):
    return jsontext.load(Source("t.json", text))


def test_objects_know_their_place_despite_braces_in_text_and_prompts():
    top = load('[me@host ~]$ curl x\n{"a": "}\\"{",\n "b": [\n  {"c": 1}]}\n[me@host ~]$ ')
    assert (top.span.line, top.span.last_line) == (2, 4)
    assert top.objects("b")[0].span[1:3] == (4, 3)


def test_values_may_follow_one_another():
    assert jsontext.load_all(Source("t", '{"a": 1}{"a": 2}\n$ again\n[{"a": 3}]')) == [{"a": 1}, {"a": 2}, [{"a": 3}]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": [1,\n', "t.json:1:10: the JSON is cut short"),
        ('{"a": 1\n "b": 2}', "t.json:2:2: this is not valid JSON"),
        ('{"a": 1}}', "more text"),
        ('"a": [\n{"b": 1}]}', "does not start"),
        ("[" * 100_000, "nested"),
        ("[" * 101 + "]" * 101, "nested"),
    ],
    ids=range(6),
)
def test_bad_json_is_located(text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_wrong_types_and_missing_keys_are_reported_together():
    items = load('[{\n"n": true}, {"m": 1}]')
    with pytest.raises(BadInput, match=r'(?s)2:1: "n" must be a whole number.*2:13: "n" is missing'):
        jsontext.each(items, lambda item: item.take("n", int))


def test_brackets_and_escapes_in_text_do_not_move_an_object():
    top = jsontext.load(Source("t", '$ cat t\n [{"a": "}\\\\", "b": "\\"{é["},\n  {"c": {},\n"d": 1}]'))
    assert [item.span[1:] for item in (top[0], top[1], top[1]["c"])] == [(2, 3, 1, 0), (3, 3, 1, 4), (3, 9, 1, 0)]
