//! Reads configs through the importer plugins.
