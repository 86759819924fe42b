.PHONY: test-node
test-node: ARCH = $(shell go env GOARCH)
test-node: ## Install the chart on a real kubelet (root; Debian: containerd containernetworking-plugins iproute2)
	@$(MAKE) --silent programs $(HELM) $(KUBERNETES)/kubelet $(METRICS_SERVER) image ARCHES=$(ARCH) IMAGE=tideline:$(VERSION) PUSH=
	go build $(LINK) -o bin/consumer/$(ARCH)/ ./test/node/consumer
	go run -C test/tools/image . -name consumer:test -command /consumer -archive '$(CURDIR)/bin/consumer.tar' '$(CURDIR)/bin/consumer/$(ARCH)'
	go test $(LINK) -c -o bin/node.test ./test/node
	TEST_HELM=$(HELM) test/node/sandbox.sh bin/node.test -test.v -test.timeout=20m
