"""L-BFGS and the penalty that EM and the search for posterior modes share."""
