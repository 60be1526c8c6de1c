apiVersion: v2
name: orders
description: A JVM service whose heap is far larger than its data.
version: 1.0.0
