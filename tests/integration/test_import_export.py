import pytest
from import_export.formats.base_formats import CSV, XLSX
from tablib import Dataset

from django_snowflake.adapters.import_export import SnowflakeResource
from tests.testapp.models import Author, Bookmark, Order, Post, Tag

pytestmark = pytest.mark.django_db

ID = 1541815603606036481


class PostResource(SnowflakeResource):
    class Meta:
        model = Post
        fields = ("id", "title", "author", "tags")


@pytest.mark.parametrize("file_format", [XLSX(), CSV()], ids=["xlsx", "csv"])
def test_a_round_trip_updates_the_same_rows(file_format, settings):
    settings.USE_THOUSAND_SEPARATOR = True
    post = Post.objects.create(id=ID, title="a", author=Author.objects.create(id=ID + 1))
    post.tags.set(Tag.objects.create(id=ID + n, name=n) for n in (2, 3))
    Post.objects.create(id=ID + 4, title="b")
    exported = file_format.export_data(PostResource().export(force_native_type=True))
    Post.objects.update(title="changed", author=None)
    post.tags.clear()

    result = PostResource().import_data(file_format.create_dataset(exported), raise_errors=True)
    assert (result.totals["new"], result.totals["update"]) == (0, 2)
    rows = Post.objects.order_by("id").values_list("id", "title", "author")
    assert list(rows) == [(ID, "a", ID + 1), (ID + 4, "b", None)]
    assert {tag.id for tag in post.tags.all()} == {ID + 2, ID + 3}


@pytest.mark.parametrize("column", ["id", "author", "tags"])
@pytest.mark.parametrize("rounded", [float(ID), "1.54182E+18"])
def test_a_rounded_cell_is_refused(column, rounded):
    row = {"id": "", "title": "a", "author": "", "tags": ""} | {column: rounded}
    with pytest.raises(Exception, match="probably rounded it"):
        PostResource().import_data(Dataset(row.values(), headers=list(row)), raise_errors=True)
    assert not Post.objects.exists()


def test_a_blank_id_makes_a_new_row_and_a_short_number_is_exact():
    data = Dataset(("", "new"), (12.0, "old"), headers=["id", "title"])
    PostResource().import_data(data, raise_errors=True)
    assert Post.objects.get(title="new").id > ID
    assert Post.objects.get(title="old").id == 12


STORED, ZEROS = 2136426524246990944, 2136426524246990000


def load(*rows, headers=("id", "title")):
    return PostResource().import_data(Dataset(*rows, headers=headers), raise_errors=True)


@pytest.mark.parametrize("column", ["id", "author", "tags"])
@pytest.mark.parametrize("cell", [str(ZEROS), ZEROS])
def test_an_id_with_zeros_for_its_last_digits_is_refused(column, cell):
    post = Post.objects.create(id=STORED, author=Author.objects.create(id=STORED))
    post.tags.add(Tag.objects.create(id=STORED))
    row = dict.fromkeys(["id", "author", "tags"], str(STORED)) | {column: cell}
    with pytest.raises(Exception, match="spreadsheet has probably rounded it"):
        load(row.values(), headers=list(row))
    assert Post.objects.get().tags.count() == 1


def test_a_file_that_is_rounded_throughout_is_refused_by_an_empty_table():
    with pytest.raises(Exception, match="spreadsheet has probably rounded it"):
        load((ZEROS, "a"), (ZEROS + 10**9, "b"))


def test_a_true_id_that_ends_in_zeros_imports():
    load((ZEROS - 1, "before"), (ZEROS, "new"), (ZEROS + 1, "after"))
    load((ZEROS, "changed"))
    load((ZEROS + 10**9, "alone"))
    assert Post.objects.get(pk=ZEROS).title == "changed"
    assert Post.objects.count() == 4


def test_a_relation_to_another_id_column():
    class BookmarkResource(SnowflakeResource):
        class Meta:
            model = Bookmark

    order = Order.objects.create(public_id=STORED)
    Bookmark.objects.create(post=Post.objects.create(), order=order)
    exported = XLSX().export_data(BookmarkResource().export(force_native_type=True))
    Bookmark.objects.update(order=None)
    BookmarkResource().import_data(XLSX().create_dataset(exported), raise_errors=True)
    assert Bookmark.objects.get().order_id == STORED


def test_a_hook_that_renames_the_columns_leaves_the_guard_on():
    class Lowering(PostResource):
        def before_import(self, dataset, **kwargs):
            dataset.headers = [header.lower() for header in dataset.headers]

    def load_lowered(*rows):
        Lowering().import_data(Dataset(*rows, headers=["ID", "Title"]), raise_errors=True)

    Post.objects.create(id=STORED)
    with pytest.raises(Exception, match="spreadsheet has probably rounded it"):
        load_lowered((str(ZEROS), "new"))
    load_lowered((str(ZEROS), "new"), (str(STORED), "listed"))
    assert Post.objects.count() == 2
