apiVersion: v2
name: site
description: nginx, serving one compressed page
version: 0.1.0
