site_name: django_snowflake
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/api.md
      - how-to/public-ids.md
      - how-to/admin.md
      - how-to/time.md
      - how-to/adopt.md
      - how-to/widen.md
      - how-to/deploy.md
      - how-to/operate.md
      - how-to/testing.md
      - how-to/postgres.md
      - how-to/scale.md
      - how-to/sharding.md
      - how-to/tickets.md
  - Reference:
      - glossary.md
      - reference/settings.md
      - reference/api.md
      - reference/commands.md
      - reference/checks-and-errors.md
      - reference/formats.md
  - Background:
      - choosing-keys.md
      - uniqueness.md
      - benchmarks.md
      - architecture.md
  - troubleshooting.md
