apiVersion: v1
name: catalog
description: Stands in for the Go chart, with its names and values and none of its processes
version: 0.3.2
