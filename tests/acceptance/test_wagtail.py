from tests.support.remote import app


def test_an_inline_child_of_a_live_page_survives_a_draft(site):
    site.with_admin("wagtail_urls", "django.contrib.staticfiles", "taggit", "wagtail")
    wagtail = [f"wagtail.{name}" for name in ("admin", "documents", "images", "search", "users")]
    site.settings(
        INSTALLED_APPS=[*site.setting("INSTALLED_APPS"), *wagtail],
        WAGTAIL_SITE_NAME="test",
        WAGTAILADMIN_BASE_URL="http://testserver",
    )
    site.adopt()
    site.models("wagtail_pages")
    site.manage("makemigrations", "app")
    site.manage("migrate")
    report = site.try_manage("snowflake", "doctor").stdout
    for app_label in ("wagtailcore", "wagtailimages", "auth"):
        assert f"{app_label} goes on counting, because the app's AppConfig sets" in report

    @site.process()
    def _():
        from django.contrib.auth.models import User
        from django.test import Client
        from wagtail.models import Page

        client = Client()
        client.force_login(User.objects.create_superuser("admin"))
        page = Page.objects.get(depth=2).add_child(instance=app.EventPage(title="a", slug="a"))
        page.save_revision().publish()
        url = f"/admin/pages/{page.pk}/edit/"
        form = {"title": "a", "slug": "a", "speakers-TOTAL_FORMS": 1, "speakers-0-name": "Ada"}
        form |= {"comments-TOTAL_FORMS": 0, "comments-INITIAL_FORMS": 0}

        assert client.post(url, form | {"speakers-INITIAL_FORMS": 0}).status_code == 302
        assert not app.Speaker.objects.exists()
        speakers = client.get(url).context_data["form"].formsets["speakers"]
        (shown,) = speakers
        assert shown["name"].value() == "Ada"
        form["speakers-INITIAL_FORMS"] = speakers.initial_form_count()
        form["speakers-0-id"] = shown["id"].value() or ""
        assert client.post(url, form | {"action-publish": "1"}).status_code == 302
        speaker = page.speakers.model.objects.get()
        assert (speaker.name, speaker.page_id, speaker.decoded_id is None) == (
            "Ada",
            page.pk,
            False,
        )
