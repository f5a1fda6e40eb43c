site_name: django_snowflake
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Basics:
      - tutorial.md
      - choosing-keys.md
      - how-to/adopt.md
      - how-to/deploy.md
      - how-to/leave.md
  - Common tasks:
      - how-to/api.md
      - how-to/admin.md
      - how-to/time.md
      - how-to/testing.md
      - how-to/public-ids.md
      - how-to/widen.md
      - how-to/operate.md
      - troubleshooting.md
  - Advanced:
      - how-to/postgres.md
      - how-to/tickets.md
      - how-to/scale.md
      - how-to/sharding.md
  - Reference:
      - reference/settings.md
      - reference/api.md
      - reference/commands.md
      - reference/checks-and-errors.md
      - reference/formats.md
      - glossary.md
      - uniqueness.md
      - benchmarks.md
      - architecture.md
