# docs/install.md and docs/contributing.md describe the targets and these variables.
VENV ?= .venv
WHEELS ?= jazzy
export INPUT ?= demo

BIN := $(VENV)/bin
RUN := MAKEFLAGS= MAKELEVEL= PATH="$$(cd $(BIN) && pwd):$$PATH"
# With a ROS distribution sourced, the environment needs other contents.
DONE := $(VENV)/.done$(ROS_DISTRO:%=-%)

# The ROS wheels exist for x86-64 Linux and Python 3.10 to 3.14.
WHEELS_SERVE = $(BIN)/python -c 'import platform, sys; \
	sys.exit(platform.machine() != "x86_64" or sys.version_info >= (3, 15))'

# Tests that this machine cannot run are left out, aloud. CI leaves out none.
ifneq ($(CI),true)
NO_ROS = $(if $(ROS_DISTRO),,$(shell $(WHEELS_SERVE) || echo --ignore=test/ros))
NO_BROWSER = $(shell command -v chromium >/dev/null || echo "-m 'not browser'")
endif

LIBRARY_SETS := test-humble test-jazzy test-kilted

.PHONY: demo test $(LIBRARY_SETS) lint bench gpu-check card venv build clean
.NOTPARALLEL:

demo: build
	$(BIN)/cbknn-slam demo

test: build $(DONE)-test $(if $(ROS_DISTRO),,$(DONE)-ros)
	$(RUN) python -m pytest $(NO_ROS) $(NO_BROWSER) $(TESTS) $(ARGS)
	@$(if $(NO_ROS),echo "Left out test/ros: ROS is not sourced and has no wheels for this machine.")
	@$(if $(NO_BROWSER),echo "Left out the tests in a browser: there is no chromium on PATH.")

$(LIBRARY_SETS): test-%:
	bash test/libraries/run.sh $* test

lint: $(DONE)-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	find csrc test -regex '.*\.\(h\|hpp\|cpp\|cu\|cuh\)' -exec $(BIN)/clang-format -n -Werror {} +

bench: build $(DONE)-bench
	$(BIN)/python benchmarks/compare.py "$$INPUT" $(ARGS)
	$(BIN)/python benchmarks/features.py "$$INPUT" $(ARGS)
	$(BIN)/python benchmarks/map_growth.py

gpu-check: card build $(DONE)-test $(DONE)-gsplat
	$(RUN) bash benchmarks/gpu_check.sh "$$INPUT"

card:
	@nvidia-smi --list-gpus 2>/dev/null || { echo "make gpu-check needs an NVIDIA card."; exit 1; }

venv: $(DONE)

# CMake knows what has changed in csrc/, so it is asked every time. pip leaves an editable install
# without bytecode, which costs each start 0.15 s wherever Python may not write its own.
build: $(DONE)-package
	$(RUN) python setup.py --quiet build_ext --inplace
	$(RUN) python -m compileall -q cbknn_slam_core cbknn_slam_ros

clean:
	rm -rf build cbknn_slam_core/_native*.so

$(DONE): pyproject.toml requirements.txt scripts/make_venv.sh
	bash scripts/make_venv.sh $(VENV)
	touch $@

$(DONE)-package: $(DONE) setup.py package.xml $(wildcard launch/*.py config/* rviz/*)
	@echo "Compiling the native module"
	$(RUN) python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

$(DONE)-test: $(DONE) test/requirements.txt
	bash scripts/make_venv.sh $(VENV) --requirement test/requirements.txt
	touch $@

$(DONE)-ros: $(DONE) test/ros/install_wheels.sh
	if $(WHEELS_SERVE); then $(RUN) bash test/ros/install_wheels.sh $(VENV) $(WHEELS); fi
	touch $@

$(DONE)-bench: $(DONE) benchmarks/requirements.txt
	bash scripts/make_venv.sh $(VENV) --requirement benchmarks/requirements.txt
	touch $@

# gsplat compiles its kernels on this import, which takes minutes. The check can do without it.
$(DONE)-gsplat: $(DONE)
	-bash scripts/make_venv.sh $(VENV) gsplat && \
	  $(RUN) python -c 'import gsplat.cuda._backend' && touch $@
