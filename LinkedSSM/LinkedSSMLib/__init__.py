"""The panel and the logic of LinkedSSM."""
