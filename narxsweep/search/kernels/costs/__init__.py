"""Compiled subset costs for the objectives that are not plain SSE·w(k) by Householder QR."""
