// SPDX-License-Identifier: MIT
pragma solidity 0.8.39;

import {ERC721} from "@openzeppelin/contracts/token/ERC721/ERC721.sol";

/// One token for each agent. It holds hashes of ciphertext, and moves only by offer and acceptance.
contract AgentAnchor is ERC721 {
    struct State {
        uint64 sequence;
        address writer;
        address recipient;
        bytes32 offer; // SHA-256 of the transfer file.
        bytes32 head; // SHA-256 of the signed head.
        bytes32 location; // The head's root, if it is on 0G Storage.
        bytes32[6] slots;
    }

    uint256 private _minted;
    mapping(uint256 => State) private _states;
    /// Where a former owner's last head is on 0G Storage, so that they can restore their own memory.
    mapping(uint256 => mapping(address => bytes32)) public headLeftBy;

    event Updated(uint256 indexed id, uint64 sequence, bytes32 head);
    event WriterSet(uint256 indexed id, address writer);
    event Offered(uint256 indexed id, address indexed recipient, bytes32 offer);

    modifier onlyOwnerOf(uint256 id) {
        require(ownerOf(id) == msg.sender, "not the owner");
        _;
    }

    constructor() ERC721("Anymo agent", "ANYMO") {}

    function mint() external returns (uint256 id) {
        id = ++_minted;
        _mint(msg.sender, id);
    }

    function stateOf(uint256 id) external view returns (address owner, State memory state) {
        return (ownerOf(id), _states[id]);
    }

    /// The writer can call `update` and nothing else. The zero address removes it.
    function setWriter(uint256 id, address writer) external onlyOwnerOf(id) {
        _states[id].writer = writer;
        emit WriterSet(id, writer);
    }

    function update(
        uint256 id,
        uint64 expected,
        uint64 sequence,
        bytes32 head,
        bytes32 location,
        uint8[] calldata slots,
        bytes32[] calldata roots
    ) external {
        State storage state = _states[id];
        require(msg.sender == ownerOf(id) || msg.sender == state.writer, "not the owner or writer");
        require(state.sequence == expected, "stale sequence");
        // Bounded, so that nobody can use up the numbers before handing the token over.
        require(sequence > expected && sequence - expected <= type(uint32).max, "bad sequence");
        require(slots.length == roots.length, "one root for each slot");
        (state.sequence, state.head, state.location) = (sequence, head, location);
        for (uint256 i = 0; i < slots.length; i++) {
            state.slots[slots[i]] = roots[i];
        }
        emit Updated(id, sequence, head);
    }

    /// An offer to the zero address withdraws the one that stands.
    function offer(uint256 id, address recipient, bytes32 file) external onlyOwnerOf(id) {
        (_states[id].recipient, _states[id].offer) = (recipient, file);
        emit Offered(id, recipient, file);
    }

    /// Clears all that was the old operator's: the writer, the head, and slots 3, 4 and 5.
    function accept(uint256 id, bytes32 file) external {
        State memory old = _states[id];
        require(msg.sender == old.recipient && file == old.offer, "no such offer");
        headLeftBy[id][ownerOf(id)] = old.location;
        delete _states[id];
        _states[id].sequence = old.sequence + 1;
        for (uint256 i = 0; i < 3; i++) {
            _states[id].slots[i] = old.slots[i];
        }
        _update(msg.sender, id, address(0));
    }

    /// Both forms of safeTransferFrom end here too.
    function transferFrom(address, address, uint256) public pure override {
        revert("use offer and accept");
    }

    function approve(address, uint256) public pure override {
        revert("use offer and accept");
    }

    function setApprovalForAll(address, bool) public pure override {
        revert("use offer and accept");
    }
}
