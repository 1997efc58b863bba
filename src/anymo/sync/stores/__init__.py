"""The places that can hold an encrypted copy: a folder, an S3 bucket, or 0G Storage."""
