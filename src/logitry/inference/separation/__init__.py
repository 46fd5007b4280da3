"""Whether the classes of a softmax or logistic model are separated, and its limit if they are."""
