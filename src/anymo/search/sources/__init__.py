"""What can be searched. Each source turns one kind of thing into documents."""
