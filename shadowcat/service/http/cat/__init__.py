"""1EdTech's Computer Adaptive Testing interface, as a translation onto the service's sessions."""
