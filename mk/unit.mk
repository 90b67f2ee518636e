# The cmocka tests: one program for each tests/unit/*/test_*.c.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(SANITIZED)/unit/%,$(wildcard tests/unit/*/test_*.c))

.PHONY: test-unit

$(UNIT_TESTS:$(SANITIZED)/unit/%=$(SANITIZED)/obj/tests/unit/%.o): | test-packages

$(SANITIZED)/unit/%: $(SANITIZED)/obj/tests/unit/%.o \
		$(addprefix $(SANITIZED)/lib/,libdaemon.a libprotocol.a)
	@mkdir -p $(@D)
	$(call say,LINK)$(CC) $(SANITIZERS) -o $@ $^ $(DAEMON_LIBS) $$($(PKG_CONFIG) --libs cmocka)

test-unit: $(UNIT_TESTS) ## run the cmocka tests alone
	@for test in $^; do $$test || exit; done
