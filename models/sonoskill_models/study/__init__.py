"""The paper's method on a site's own clips: label, train and evaluate."""
