"""Components of `lemas filter`: rules, expressions, deduplication, selection and statistics."""
