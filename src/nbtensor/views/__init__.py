"""What users hold. Each view makes its card and answers its front end."""
