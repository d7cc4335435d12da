"""Programs that know nothing of Keel."""
