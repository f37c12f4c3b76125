//! The custom resources of servicecatalog.k8s.io, with their conditions, labels and names.
