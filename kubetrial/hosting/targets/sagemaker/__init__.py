"""Serves a deployment on Amazon SageMaker. Only this package imports boto3."""
