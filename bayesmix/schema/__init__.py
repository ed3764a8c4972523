"""The terms in which a model is stated: variables, their supports and laws, and forms of matrices."""
