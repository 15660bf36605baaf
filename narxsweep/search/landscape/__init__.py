"""The landscape of a criterion over all subsets, and the inclusion probabilities of the terms."""
