import pytest

from slurmroll.documents import MAX_BYTES, read_document
from slurmroll.documents.json_reader import read_json
from slurmroll.documents.yaml_reader import read_yaml, typed
from slurmroll.errors import Refused
from slurmroll.revision import Document


def document(text):
    return Document(name="file", text=text)


def refusal(read, source):
    with pytest.raises(Refused) as refused:
        read(source)
    [finding] = refused.value.findings
    return finding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_marks_and_line_endings_are_harmless(tmp_path, encoding):
    path = tmp_path / "file"
    path.write_bytes("a: é\r\nb: 2\r\n".encode(encoding))
    assert read_yaml(read_document(path)).data == {"a": "é", "b": "2"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"a: 1\nb: \xe9\n", "UTF-8"), (b" " * (MAX_BYTES + 1), "16 MiB")],
    ids=["missing", "latin-1", "huge"],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, content, cause):
    path = tmp_path / "file"
    if content:
        path.write_bytes(content)
    finding = refusal(read_document, path)
    assert finding.file == str(path)
    assert cause in finding.message


READ = {
    "scalars as written": ("[1:00:00, NO, 0755, 23.10]", ["1:00:00", "NO", "0755", "23.10"]),
    "nulls": (
        "{a: , b: ~, c: null, d: 'null', e: ''}",
        {"a": None, "b": None, "c": None, "d": "null", "e": ""},
    ),
    "own keys win over merged ones": (
        "- &a {x: 1, y: 1}\n- {x: 2, <<: *a}",
        [{"x": "1", "y": "1"}, {"x": "2", "y": "1"}],
    ),
    "the first merged mapping wins": ("<<: [{x: 1}, {x: 2}]", {"x": "1"}),
    "document markers": ("---\na: 1\n...\n---\n", {"a": "1"}),
    "only a comment": ("# nothing", None),
}


@pytest.mark.parametrize(("text", "data"), READ.values(), ids=READ)
def test_yaml_is_read(text, data):
    assert read_yaml(document(text)).data == data


def doubling(template):
    return "a0: &a0 [x]\n" + "".join(template.format(n=n + 1, last=n) for n in range(60))


REFUSED = {
    "a repeated key": ("a: 1\nb: 2\na: 3", "duplicate_key", 3),
    "a tab": ("a:\n\tb: 1", "syntax", 2),
    "a control character": ("a: é\nb: \x00", "syntax", 2),
    "two documents": ("a: 1\n---\nb: 2", "syntax", 3),
    "a template's braces": ("a: {{ name }}", "syntax", 1),
    "a foreign tag": ("a: !Ref b", "syntax", 1),
    "an alias inside its anchor": ("a: &a [*a]", "syntax", 1),
    "merging a scalar": ("<<: 1", "syntax", 1),
    "deep nesting": ("[\n" * 500_000, "too_deep", 42),
    "deep nesting through aliases": (doubling("a{n}: &a{n} [*a{last}]\n"), "too_deep", 40),
    "aliases that multiply": (doubling("a{n}: &a{n} [*a{last}, *a{last}]\n"), "too_large", 16),
}


@pytest.mark.parametrize(("text", "code", "line"), REFUSED.values(), ids=REFUSED)
def test_bad_yaml_is_refused_at_its_line(text, code, line):
    finding = refusal(read_yaml, document(text))
    assert (finding.code, finding.line) == (code, line)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a:\n\tb: 1", "line 2 has a tab"), ("a:\xa01\nb: 2", "no-break"), ("```yaml", "Markdown")],
)
def test_a_slip_that_the_parser_cannot_name_is_named(text, cause):
    assert cause in refusal(read_yaml, document(text)).message


def test_a_merged_key_is_located_at_its_anchor():
    tree = read_yaml(document("base: &b\n  x: 1\nlist:\n- Name: one\n  <<: *b\n"))
    assert dict(tree.locate(("list", 0, "x"))) == {"file": "file", "line": 2, "path": "list[one].x"}
    assert tree.locate(("list", 0, "absent")).line == 4


def test_typing_follows_yaml_and_fits_json():
    data = read_yaml(document("[1:00:00, NO, '10', 010, 1.5, .inf, 2024-01-01, 0x_]")).data
    assert typed(data) == [3600, False, "10", 8, 1.5, ".inf", "2024-01-01", "0x_"]


@pytest.mark.parametrize(
    ("text", "code"),
    [('{"a": 1,}', "syntax"), ('{"a": 1, "a": 2}', "duplicate_key"), ("[" * 500_000, "too_deep")],
    ids=["trailing comma", "repeated key", "deep nesting"],
)
def test_bad_json_is_refused(text, code):
    assert refusal(read_json, document(text)).code == code
