import unicodedata

import pytest

from anymo import Workspace

ENGLISH = "The porter opens a port for the kinder process, and the handler may die."
NOTES = [
    ("Haus", "Häuser", "Wir haben im Sommer zwei Häuser besichtigt."),
    ("Kind", "Kindern", "Mit den Kindern fahren wir nach Hamburg."),
    ("Bücher", "Buch", "Buch kaufen"),
    ("Baum", "Bäume", "The invoice from the gardener only says Bäume, with no price."),
    ("письмо", "письма", "Вчера пришли письма из банка."),
    ("новый договор", "договоров", "Список новых договоров лежит в сейфе."),
    ("cheval", "chevaux", "Les chevaux sont dans le pré avec nous."),
    ("canción", "canciones", "Hay tres canciones nuevas para los niños."),
    ("libro", "libri", "Gli studenti leggono anche i libri della biblioteca."),
    ("boek", "boeken", "Wij hebben het geld voor een paar boeken."),
    ("talo", "talossa", "Me asumme isossa talossa ja se on kaunis, mutta kallis."),
    ("kitap", "kitaplar", "Bu kitaplar çok güzel ve yeni."),
    ("książka", "książki", "Nie wiem, gdzie są moje książki."),
    ("άνθρωπος", "άνθρωποι", "Οι άνθρωποι περιμένουν έξω."),
]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    (folder / "english.md").write_text(ENGLISH, "utf-8")
    for number, (_, _, text) in enumerate(NOTES):
        (folder / f"{number}.md").write_text(text, "utf-8")
    return folder


@pytest.mark.parametrize("number", range(len(NOTES)), ids=[word for word, _, _ in NOTES])
def test_a_word_finds_its_other_forms(notes, number):
    word, form, _ = NOTES[number]
    with Workspace.open(notes) as workspace:
        (hit,) = workspace.query(word)
    assert hit.path == f"{number}.md"
    assert form in hit.why_matched
    assert not hit.weak


@pytest.mark.parametrize("question", ["Wo sind die Häuser?", "где мое письмо из банка"])
def test_the_small_words_of_a_question_do_not_count(notes, question):
    with Workspace.open(notes) as workspace:
        (hit,) = workspace.query(question)
    assert not hit.weak


def test_english_text_meets_no_other_stemmer(tmp_path):
    (tmp_path / "english.md").write_text("The porter is kinder than he was.")
    (tmp_path / "german.md").write_text("Das Kind ist nicht hier.")
    with Workspace.open(tmp_path) as workspace:
        assert [hit.path for hit in workspace.query("kind")] == ["german.md"]
        assert workspace.query("port") == []


def test_an_english_query_keeps_words_that_are_small_elsewhere(notes):
    with Workspace.open(notes) as workspace:
        assert workspace.query("die")[0].path == "english.md"


def test_a_file_is_found_by_another_form_of_its_name(tmp_path):
    name = unicodedata.normalize("NFD", "Häuser.md")  # As macOS once stored names.
    (tmp_path / name).write_text("Preise und Adressen stehen auf der Liste.", "utf-8")
    with Workspace.open(tmp_path) as workspace:
        (hit,) = workspace.query("Haus")
    assert hit.why_matched == "named like Häuser"
    assert not hit.weak


def test_an_edit_takes_the_old_stems_away(tmp_path):
    note = tmp_path / "note.md"
    note.write_text("Wir haben zwei Häuser.", "utf-8")
    with Workspace.open(tmp_path) as workspace:
        assert workspace.query("Haus")
        note.write_text("Wir haben jetzt drei Gärten.", "utf-8")
        assert workspace.query("Haus") == []
        assert workspace.query("Garten")


@pytest.mark.parametrize(
    ("value", "prompt"),
    [
        ("Rechnungen für Kunden werden nie gelöscht", "Lösche die alte Rechnung von diesem Kunde"),
        ("Письма клиентам отправляем через очередь", "отправь письмо клиенту"),
    ],
)
def test_a_prompt_recalls_a_memory_by_other_forms(tmp_path, value, prompt):
    with Workspace.open(tmp_path) as workspace:
        workspace.memory.save("rule", value, paths=["billing/**"])
        for number in range(40):  # More than a start can give.
            workspace.memory.save(f"style-{number}", f"Style {number}: " + "tabs are wide. " * 30)
        assert [each.text for each in workspace.recall(prompt) if each.at == "prompt"] == [value]
