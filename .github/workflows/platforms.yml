# Started by hand, because it has not been tried on these systems.
name: macOS and Windows

on: workflow_dispatch

permissions:
  contents: read

jobs:
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install MoltenVK
        if: runner.os == 'macOS'
        run: brew install molten-vk vulkan-loader
      - name: Install vkengine
        run: python -m pip install --editable ".[dev]"
      - name: Install the software driver, since the runner has no GPU
        if: runner.os == 'Windows'
        run: vkengine install-driver
      - run: vkengine doctor --full
      - if: ${{ !cancelled() }}
        run: python -m pytest --numprocesses=auto -m portable
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: doctor-${{ matrix.os }}
          path: vkengine-doctor.json
