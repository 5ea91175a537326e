"""How well a replay went: scores against labels or a truth file, what-if runs, and the HTML report."""
