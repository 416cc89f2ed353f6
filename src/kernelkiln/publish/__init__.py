"""Gets results to their users: a wheelhouse, images in a registry, and CI."""
