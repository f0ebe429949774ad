"""What all tables share: sorting, filtering and opening rows, their columns, and their plot."""
