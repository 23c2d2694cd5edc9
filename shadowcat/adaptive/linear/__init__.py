"""Linear-on-the-fly tests: for each examinee a fresh form, parallel to everyone else's."""
