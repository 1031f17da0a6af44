"""Finding pores and inclusions in what a registered model leaves unexplained."""
