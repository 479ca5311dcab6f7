"""Reading users' text files, and replacing files safely."""
