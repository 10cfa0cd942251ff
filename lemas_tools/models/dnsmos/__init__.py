"""DNSMOS P.835: ratings of speech, background and overall quality."""
