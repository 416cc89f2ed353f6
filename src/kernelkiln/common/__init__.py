"""What every stage uses: errors, files, the cache, the console and YAML."""
