# Earlier releases, built from git history for the tests of upgrades and the benchmark.

# Oldest first.
RELEASES := 49ae51a

.PHONY: releases

# A tarball or a shallow clone lacks the commits. Those tests then say so, and are skipped.
releases: $(foreach commit,$(RELEASES),$(shell git cat-file -e $(commit) 2>/dev/null && \
	echo $(BUILD)/releases/$(commit)/built))

$(BUILD)/releases/%/built: | build-packages releases-packages
	@rm -rf $(@D) && mkdir -p $(@D)
	$(call say,MAKE)git archive $* | tar -x -C $(@D)
	@$(MAKE) --silent -C $(@D) BUILD=build WERROR= all >/dev/null
	@touch $@
