"""From raw ids and times to ranked ids. Shared by evaluation, `recommend` and the export."""
