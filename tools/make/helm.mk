.PHONY: test-helm

# On Linux. Needs OpenSSL 3, and what the local stack needs: Java 25, Maven and micromamba.
test-helm: .venv/dev.stamp .cache/models.stamp .cache/kubernetes/installed
	$(BIN)/pytest -q --timeout 900 tests/integration/helm

.cache/kubernetes/installed:
	micromamba create -y -q -p $(CURDIR)/$(@D) -c conda-forge --override-channels \
		'kubernetes-helm>=4' kubernetes-server etcd prometheus rclone
	touch $@
