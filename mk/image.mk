# The default image. The script also checks that the engine answers, so whatever needs the engine
# depends on this.

.PHONY: image

image: ## build the default image, sandboxd/base
	@scripts/sandboxd-image
