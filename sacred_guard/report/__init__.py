"""Words the conclusions of the diagnosis, and shows them. No verdict is reached here."""
