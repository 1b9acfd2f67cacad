"""The shape of the code that docs/architecture.md describes."""

import re

import pytest
from program import ROOT, memlog

# In the order of the manual's table.
FOLDERS = re.findall(r"^\| `(?:lib/)?(\w+)/` ", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
QUESTIONS = FOLDERS[FOLDERS.index("session") + 1:FOLDERS.index("report")]


def sources_in(*folders):
    for folder in folders:
        directory = ROOT / folder if folder == "cli" else ROOT / "lib" / folder
        found = sorted([*directory.rglob("*.h"), *directory.rglob("*.cpp")])
        assert found, folder
        yield from found


def lines_with(pattern, paths):
    """The lines of code that match, with their places. Comments do not count."""
    return [f"{path.relative_to(ROOT)}:{number}: {line.strip()}"
            for path in paths
            for number, line in enumerate(path.read_text().splitlines(), 1)
            if re.search(pattern, re.sub(r"(^|\s)//.*", "", line))]


def includes_of(folders):
    return rf'#include ["<](\.\./|(\./|lib/)?({"|".join(folders)})/)'


def test_the_manual_has_a_row_for_each_folder():
    assert sorted(FOLDERS) == sorted(["cli", *(path.name for path in (ROOT / "lib").iterdir() if path.is_dir())])


@pytest.mark.parametrize("folder", FOLDERS[:-1])
def test_no_folder_includes_a_later_one(folder):
    assert lines_with(includes_of(FOLDERS[FOLDERS.index(folder) + 1:]), sources_in(folder)) == []


def test_nothing_that_analyses_a_log_depends_on_running_a_job():
    assert FOLDERS[-2:] == ["record", "cli"]


def test_render_knows_nothing_of_memory():
    assert lines_with(includes_of(set(FOLDERS) - {"base", "io", "render"}), sources_in("render")) == []


def test_questions_get_at_a_log_only_through_its_session():
    assert lines_with(includes_of(["formats", "replay"]), sources_in(*QUESTIONS, "report", "export")) == []


def test_the_replay_and_the_rules_make_no_sentences():
    rules = [path for path in sources_in("replay", *QUESTIONS) if not re.search("words|answer|_file", path.name)]
    assert len(rules) > len(QUESTIONS)
    assert lines_with(r'fmt::|\bError\(|"[^"]*\w+ \w+ \w+[^"]*"', rules) == []


def test_each_header_says_what_it_is_for():
    headers = [path for path in sources_in(*FOLDERS) if path.suffix == ".h"]
    assert [path.name for path in headers if not path.read_text().startswith("// ")] == []


def test_names_from_tensorflow_are_tested_only_in_tf():
    names = r'"[^"]*(cpu|_bfc|xla_|_field_|gradient|PartitionedCall|TF_NewTensor|\(unnamed)[^"]*"'
    test = r"(contains\([^()]*|starts_with\(|ends_with\(|find\(|[=!]= )"
    assert lines_with(test + names, sources_in(*(set(FOLDERS) - {"tf"}))) == []


def test_only_the_screen_sets_a_locale():
    assert {line.split(":")[0] for line in lines_with("setlocale", sources_in(*FOLDERS))} == {"cli/full_screen.cpp"}


def test_no_switch_has_a_default():
    assert lines_with(r"\bdefault:(?! )|^\s*default:", sources_in(*FOLDERS)) == []


def test_nothing_is_cast_to_an_enum():
    enums = {re.search(r"enum class (\w+)", line)[1] for line in lines_with(r"enum class \w", sources_in(*FOLDERS))}
    assert "RecordKind" in enums
    assert lines_with(rf'_cast<(\w+::)*({"|".join(enums)})>', sources_in(*FOLDERS)) == []


def test_every_reader_is_fuzzed():
    readers = re.search(r"is not one of (.*)\.", memlog("summary", "--input-format", "?", status=2).stderr.decode())[1]
    script = (ROOT / "tests/fuzz/run").read_text()
    targets = sorted([*readers.split(", "), "detect", "failure"])
    assert sorted(re.search(r"\|\| set -- (.*)", script)[1].split()) == targets
    assert sorted(re.findall(r"^  (\w+)\)", script, re.MULTILINE)) == targets, "each has a case in seed()"
