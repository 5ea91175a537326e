"""Labels on their way in: which frames they are for, which classes they name, and the scores that they give."""
