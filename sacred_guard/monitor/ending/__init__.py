"""Records what a report needs if the run ends badly: its last word, and its peaks of memory."""
