//! Launch recipes.
